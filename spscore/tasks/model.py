from spscore.data.list_arrays import array_column as array_column  # FORWARD
from spscore.tasks.protocol import Model as Model  # FORWARD
