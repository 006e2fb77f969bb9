import json

import pytest


@pytest.fixture
def edit_config():
    def edit(folder, **changes):
        file = folder / "config.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))

    return edit
