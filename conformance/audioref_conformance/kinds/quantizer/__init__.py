"""Vector quantisers with one learned codebook."""
