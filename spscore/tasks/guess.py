from spscore.tasks.catalog import example_row as example_row  # FORWARD
from spscore.tasks.catalog import examples_table as examples_table  # FORWARD
from spscore.tasks.catalog import likely_task as likely_task  # FORWARD
from spscore.tasks.catalog import open_any_table as open_any_table  # FORWARD
from spscore.tasks.catalog import task_to_train as task_to_train  # FORWARD
