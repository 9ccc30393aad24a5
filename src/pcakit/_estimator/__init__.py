"""The scikit-learn face. No other package imports scikit-learn."""

from pcakit._estimator.pca import PCA
