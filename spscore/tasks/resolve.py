from spscore.tasks.catalog import exported as exported  # FORWARD
from spscore.tasks.catalog import resolve_variant as resolve_variant  # FORWARD
from spscore.tasks.catalog import task_for as task_for  # FORWARD
