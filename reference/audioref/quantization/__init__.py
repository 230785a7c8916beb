"""Vector quantisers and the codebook search under them."""
