"""What everything else passes around: objects, images, and a model's description. No torch."""
