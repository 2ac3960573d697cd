"""Tables, plots and pictures, and the self-contained pages that are made of them."""
