"""MANet, and the SSD that it is built on."""
