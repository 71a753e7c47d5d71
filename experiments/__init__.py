"""The experiments, the report that they make, and the command line."""

import pkgutil

if "." not in __name__:  # an editable install shows this folder, which must not hide a user's of the same name
    __path__ = pkgutil.extend_path([], __name__)
