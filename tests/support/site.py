"""`eltkit ui` as a real process, with a plain HTTP client for it."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager
from html import unescape

import requests


class Site:
    def __init__(self, address):
        self.address = address
        self.origin, self.token = address.split("/?token=")
        self.stranger, self.client = requests.Session(), requests.Session()
        self.stranger.trust_env = self.client.trust_env = False
        assert self.client.get(address).status_code == 200
        (cookie,) = self.client.cookies
        self.base = self.origin + cookie.path

    def get(self, path, **arguments):
        return self.client.get(self.base + path, params=arguments)

    def text(self, path, **arguments):
        """A page's words, as they are read."""
        response = self.get(path, **arguments)
        assert response.status_code == 200, response.text
        return words(response)

    def submit(self, page, fields, files=None, to=None):
        """Send a page's first form back as a browser would, with `fields` changed."""
        form = re.search(r'<form method="post" action="([^"]*)"(.*?)</form>', page.text, re.DOTALL)
        inputs = re.findall(r'<input (?:type="hidden" )?name="([^"]+)" value="([^"]*)"', form[2])
        inputs += re.findall(r'<textarea [^>]*name="([^"]+)"[^>]*>\n(.*?)</textarea>', form[2], re.DOTALL)
        inputs += re.findall(r'<select name="(sample)".*?value="([^"]*)" selected', form[2], re.DOTALL)
        data = {name: unescape(value).replace("\n", "\r\n") for name, value in inputs} | fields
        return self.client.post(self.base + to if to else self.origin + unescape(form[1]), data=data, files=files)

    def settled(self, page):
        """A live page, once it has stopped changing."""
        deadline = time.monotonic() + 60
        while "data-live" in page.text:
            assert time.monotonic() < deadline, words(page)
            time.sleep(0.1)
            page = self.client.get(page.url)
        return page


def words(response):
    spaced = re.sub(r"</(td|th|p|li|h1|h2|div|small|text|figcaption)>|<b>", " ", response.text)
    return " ".join(unescape(re.sub("<[^>]*>", "", spaced)).split())


@contextmanager
def serving(root, *options, env=None, browser=False):
    command = [sys.executable, "-m", "eltkit", "ui", "--port", "0", *["--no-browser"] * (not browser), *options]
    with subprocess.Popen(command, cwd=root, env=env, text=True, stdout=-1, stderr=-1) as process:
        try:
            first = process.stdout.readline()
            assert first, process.stderr.read()
            yield Site(first.split()[-1])
        finally:
            process.terminate()
            said = process.communicate(timeout=30)[1]
    assert (process.returncode, said) == (0, "")
