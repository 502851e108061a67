"""What every node shares. Only this subpackage, and each package's nodes, import ROS."""
