"""What a run left in its folder, made readable: figures, each query's story, and the HTML page."""
