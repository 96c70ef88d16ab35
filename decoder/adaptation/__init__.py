"""Speaker adaptation and word teaching: variant counts, new variants, and affine adaptation of the scorers."""
