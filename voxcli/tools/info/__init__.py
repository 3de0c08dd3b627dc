"""What `voxcli info` says of its inputs."""
