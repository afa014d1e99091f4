"""A script that replaces the mesh in a NumPy archive with its convex pieces.

CoACD's wheel has a C++ runtime linked in. Once that is loaded, other libraries in the process, such
as Pinocchio's URDF reader, can no longer parse numbers. So it has a process of its own.
"""

import ast
import sys

import numpy as np

if __name__ == "__main__":
    import coacd

    _, path, settings = sys.argv
    with np.load(path) as archive:
        mesh = coacd.Mesh(archive["vertices"], archive["faces"])
    found = coacd.run_coacd(mesh, **ast.literal_eval(settings))
    np.savez(path, **{f"{index:03}": corners for index, (corners, _) in enumerate(found)})
