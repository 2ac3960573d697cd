"""Our own detector for aerial images, which is trained on crops."""
