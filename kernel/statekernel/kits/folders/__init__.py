"""A scratch folder for each agent session and a durable data folder for each app.

No path leads out of a folder, a file is replaced whole or not at all, and looking creates nothing.
"""

from statekernel.kits.folders.folder import QUOTA, Entry, Folder, Listing, data
from statekernel.kits.folders.scratches import Scratch, scratch
from statekernel.kits.folders.sweeping import sweep

__all__ = ["QUOTA", "Entry", "Folder", "Listing", "Scratch", "data", "scratch", "sweep"]
