"""R-FPN, CEM and CSMA for YOLOv5, and the attention modules that CSMA is compared with."""
