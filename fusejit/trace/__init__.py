"""Records NumPy calls as programs. Internal.

`record` runs a function on recording arrays (`array`, `protocols`), which `exchange` puts in its
reach. Each call is routed (`dispatch`) to a handler (`functions`) or to the `library`. Handlers
add `operations` to a `session`'s `tape`. A flush rolls the tape (`rolling`), reduces it to an
`outline` and hands over a `segment`, whose `translation` is the IR.
"""

from fusejit.trace import functions, protocols
from fusejit.trace.forms import Form
from fusejit.trace.memory import HOST, Memory
from fusejit.trace.options import Call, LibraryCall, Options
from fusejit.trace.recording import is_recording, record
from fusejit.trace.segment import Key, Segment
from fusejit.trace.tape import Varying
from fusejit.trace.transcript import Constant, Fresh, Given, Launch, Output, Place, Transcript
from fusejit.trace.windows import gather, shift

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
