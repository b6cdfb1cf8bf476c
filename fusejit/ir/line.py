"""A place in the user's source."""

import os

from fusejit.immutable import immutable


@immutable
class Line:
    file: str
    number: int

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.number}"
