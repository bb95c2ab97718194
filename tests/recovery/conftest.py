from tests.support.recrawled import crawl, made  # noqa: F401
