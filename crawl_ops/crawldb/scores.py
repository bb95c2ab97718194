"""What the steps take from a segment that was fetched with plugins: their failures, and their scores."""

from collections.abc import Sequence

from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import Database, downloaded_sql
from crawl_ops.storage.manifest import Manifest, Segment
from crawl_ops.storage.regions import Edit, apply_edit, sorted_file
from crawl_ops.storage.schemas import CHUNK

_SCORES = """
    SELECT edits.key, any_value(edits.score) AS score
    FROM edits JOIN old ON old.key = edits.key AND old.page_segment = edits.segment GROUP BY edits.key"""


def set_plugin_scores(crawl: Crawl, db: Database, draft: Manifest, segments: Sequence[Segment]) -> Manifest:
    """A plugin's score takes the place of the one that the links have given."""
    chunks = downloaded_sql(crawl, (chunk for segment in segments for chunk in segment.chunks), CHUNK)
    query = f"SELECT key, segment, fields['score']::DOUBLE AS score FROM {chunks} WHERE map_contains(fields, 'score')"
    return apply_edit(crawl, db, draft, Edit("crawldb", [sorted_file(crawl, db, query)], _SCORES))
