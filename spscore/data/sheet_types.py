from spscore.data.kept import GENERAL as GENERAL  # FORWARD
from spscore.data.kept import Formats as Formats  # FORWARD
from spscore.data.kept import SheetTypes as SheetTypes  # FORWARD
from spscore.data.kept import sheet_value as sheet_value  # FORWARD
from spscore.data.kept import usual_formats as usual_formats  # FORWARD
