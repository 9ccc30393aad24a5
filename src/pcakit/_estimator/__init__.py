"""The scikit-learn face. No other part imports scikit-learn."""

from pcakit._estimator.pca import PCA
