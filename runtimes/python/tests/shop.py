"""shop.py SECONDS PORT: an aiohttp server. Its handlers do most of their work in other tasks."""

import asyncio
import difflib
import json
import random
import statistics
import sys

import jinja2
from aiohttp import web

random.seed(1)
WORDS = ["".join(random.choices("aeioulnrst", k=7)) for _ in range(40)]
ITEMS = [{"name": " ".join(random.sample(WORDS, 2)), "price": n * 7 % 97} for n in range(200)]
PAGE = jinja2.Environment(autoescape=True, enable_async=True).from_string(
    "<p>{{ median }}</p>{% for item in items %}<li>{{ item.name|title }}: {{ item.price }}"
    "{% endfor %}{{ hints|join(', ') }}"
)


async def fetch(shard, word):
    await asyncio.sleep(0)
    return [item for item in json.loads(json.dumps(ITEMS[shard::4])) if word in item["name"]]


async def find(word):
    shards = await asyncio.gather(*(fetch(shard, word) for shard in range(4)))
    return sorted((item for shard in shards for item in shard), key=lambda item: item["price"])


async def suggest(word):
    await asyncio.sleep(0)
    return difflib.get_close_matches(word, WORDS)


async def search(request):
    word = random.choice(WORDS)
    async with asyncio.TaskGroup() as group:
        items, hints = group.create_task(find(word)), group.create_task(suggest(word))
    median = statistics.median([0, *(item["price"] for item in items.result())])
    page = PAGE.render_async(items=items.result(), hints=hints.result(), median=median)
    return web.Response(text=await asyncio.wait_for(page, 9), content_type="text/html")


async def main():
    application = web.Application(middlewares=[web.normalize_path_middleware()])
    application.router.add_get("/search", search)
    runner = web.AppRunner(application)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", int(sys.argv[2])).start()
    await asyncio.sleep(float(sys.argv[1]))
    await runner.cleanup()


asyncio.run(main())
