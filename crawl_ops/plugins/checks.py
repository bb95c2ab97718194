"""Loading every plugin once, so that a missing one stops the job and does not fail each page."""

from crawl_ops.plugins.loading import load
from crawl_ops.plugins.parsers import load_parsers
from crawl_ops.plugins.rows import RowPlugins
from crawl_ops.settings.model import PluginSettings


def check_plugins(plugins: PluginSettings) -> None:
    for name in plugins.url_rules:
        load(name)
    load_parsers(plugins.parsers)
    RowPlugins(plugins.rows)
