"""accept: believe a held site."""

from crawl_ops.crawldb.holds import HeldSite, end_holds, held_sites, make_due
from crawl_ops.errors import InputError
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import database
from crawl_ops.storage.manifest import Manifest
from crawl_ops.storage.regions import table_sql
from crawl_ops.storage.statuses import Status
from crawl_ops.urls.scope import twin_of

_NAMED = 5


def accept(crawl: Crawl, host: str) -> list[HeldSite]:
    """End the hold on a host, with or without `www.`, and have the next answers of its pages believed."""
    accepted: list[HeldSite] = []

    def edit(draft: Manifest) -> Manifest:
        with database(crawl) as db:
            held = held_sites(db, table_sql(crawl, draft, "hosts"))
            accepted[:] = [site for site in held if site.host in (host, twin_of(host))]
            if not (hosts := [site.host for site in accepted]):
                others = ", ".join(site.host for site in held[:_NAMED]) + ", and more" * (len(held) > _NAMED)
                raise InputError(f"{host} is not held. " + (f"These are: {others}." if held else "No site is."))
            draft = end_holds(crawl, db, draft, hosts, accept=True)
            return make_due(crawl, db, draft, hosts, f"status <> '{Status.GONE}'")

    crawl.change("accept", edit)
    return accepted
