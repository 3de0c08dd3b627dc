"""ROS 1 bags, ROS 2 bags and bare MCAP files, through `rosbags`."""
