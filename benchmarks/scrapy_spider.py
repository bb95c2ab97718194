"""The baseline: a Scrapy spider that stores each page's title, text and links, and follows links on its seeds' hosts.

Usage: python scrapy_spider.py OUTPUT DEPTH SEED...   (a DEPTH of 0 is no limit)
"""

import sys
from urllib.parse import urlsplit

from scrapy import Request, Spider
from scrapy.crawler import CrawlerProcess
from scrapy.http import HtmlResponse
from scrapy.linkextractors import LinkExtractor

OUTPUT, DEPTH, *SEEDS = sys.argv[1:]
HOSTS = {urlsplit(seed).netloc for seed in SEEDS}
LINKS = LinkExtractor(deny_extensions=())


class Pages(Spider):
    name = "pages"

    async def start(self):
        for seed in SEEDS:
            yield Request(seed)

    def parse(self, response):
        if not isinstance(response, HtmlResponse):
            return
        links = LINKS.extract_links(response)
        words = response.xpath("//body//text()[not(parent::script or parent::style)]").getall()
        yield {
            "url": response.url,
            "title": response.css("title::text").get(),
            "text": " ".join(" ".join(words).split()),
            "links": [(link.url, link.text) for link in links],
        }
        for url in {link.url.partition("#")[0] for link in links}:
            if urlsplit(url).netloc in HOSTS:
                yield Request(url)


process = CrawlerProcess(
    {
        "FEEDS": {OUTPUT: {"format": "jsonlines"}},
        "ROBOTSTXT_OBEY": True,
        "CONCURRENT_REQUESTS": 256,
        "CONCURRENT_REQUESTS_PER_DOMAIN": 8,
        "DOWNLOAD_DELAY": 0,
        "DEPTH_LIMIT": int(DEPTH),
        "METAREFRESH_ENABLED": False,  # Saved pages refresh to the internet.
        "COOKIES_ENABLED": False,
        "HTTPPROXY_ENABLED": False,
        "TELNETCONSOLE_ENABLED": False,
        "EXTENSIONS": {},
        "LOG_LEVEL": "WARNING",
    }
)
process.crawl(Pages)
process.start()
