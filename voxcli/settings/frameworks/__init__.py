"""Reading the configs of OpenPCDet and MMDetection3D, and what their models do to a scan."""
