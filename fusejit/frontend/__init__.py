"""Records NumPy calls as programs. Internal.

`record` runs a function on recording arrays (`array`, `protocols`), which `exchange` puts in its
reach. Each call is routed (`dispatch`) to a handler (`functions`) or to the `library`. Handlers
add `operations` to a `session`'s `tape`. A flush rolls the tape (`rolling`), reduces it to an
`trace` and hands over a `segment`, whose `translation` is the IR.
"""

from fusejit.frontend.numpy import functions, protocols
from fusejit.frontend.numpy.windows import gather, shift
from fusejit.frontend.python.recording import is_recording, record
from fusejit.frontend.tape.forms import Form
from fusejit.frontend.tape.memory import HOST, Memory
from fusejit.frontend.tape.ops import Varying
from fusejit.frontend.tape.options import Call, LibraryCall, Options
from fusejit.frontend.tape.segment import Key, Segment
from fusejit.frontend.tape.transcript import (
    Constant,
    Fresh,
    Given,
    Launch,
    Output,
    Place,
    Transcript,
)

protocols.install()

__all__ = [
    "HOST",
    "Call",
    "Constant",
    "Form",
    "Fresh",
    "Given",
    "Key",
    "Launch",
    "LibraryCall",
    "Memory",
    "Options",
    "Output",
    "Place",
    "Segment",
    "Transcript",
    "Varying",
    "functions",
    "gather",
    "is_recording",
    "record",
    "shift",
]
