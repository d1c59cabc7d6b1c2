"""disk-objectstore, straight into compressed packs. Usage: CONTAINER [FOLDER]"""

import sys

from disk_objectstore import Container
from run_files import run_files

container = Container(sys.argv[1])
if len(sys.argv) == 2:
    assert container.validate().is_valid()
else:
    if not container.is_initialised:
        container.init_container()
    container.add_objects_to_pack([data for _, data in run_files(sys.argv[2])], compress=True)
