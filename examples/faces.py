"""Recognise faces by their nearest neighbour among the scores. The folder has a sub-folder for each person."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import pcakit

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("-k", type=int, default=50, help="components")
parser.add_argument("--folds", type=int, default=5)
arguments = parser.parse_args()

endings = Image.registered_extensions()
files = sorted(file for file in arguments.folder.glob("*/[!.]*") if file.suffix.lower() in endings)
pixels = [np.asarray(Image.open(file).convert("L")) for file in files]
if len({image.shape for image in pixels}) != 1:
    parser.error(f"the sub-folders of {arguments.folder} must hold images, all of one size")
people = [file.parent.name for file in files]

# In a pipeline the components are fitted anew in each fold, so they never see the faces that test them.
recogniser = make_pipeline(pcakit.PCA(arguments.k), KNeighborsClassifier(1))
folds = StratifiedKFold(arguments.folds, shuffle=True, random_state=0)
accuracy = cross_val_score(recogniser, np.reshape(pixels, (len(files), -1)), people, cv=folds, error_score="raise")
print(f"{len(files)} images of {len(set(people))} people: {accuracy.mean():.1%} recognised, ", end="")
print(f"from {accuracy.min():.1%} to {accuracy.max():.1%} over {arguments.folds} folds")
