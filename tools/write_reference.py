"""Write the manual's generated pages and the scenario's schema: python tools/write_reference.py"""

import json
from pathlib import Path

from reference_commands import commands_page
from reference_keys import keys_page, options_page

from fedcav_sim.scenario.schema import scenario_schema

DOCS = Path(__file__).resolve().parents[1] / "docs"


def pages() -> dict[Path, str]:
    """Return the text that each generated file should have."""
    return {
        DOCS / "reference/keys.md": "\n".join(keys_page()) + "\n",
        DOCS / "reference/options.md": "\n".join(options_page()) + "\n",
        DOCS / "reference/commands.md": "\n".join(commands_page()) + "\n",
        DOCS / "scenario.schema.json": json.dumps(scenario_schema(), indent=1, ensure_ascii=False) + "\n",
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
