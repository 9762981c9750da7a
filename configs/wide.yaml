# Hundreds of correlated channels: find the one that stops following the others.
detector:
  pca_residual: {n_components: 10}
