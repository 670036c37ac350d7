"""Someone at the pages, with a mouse or with only a keyboard."""

import re
from pathlib import Path

from playwright.sync_api import expect

HOMES = Path(__file__).parents[2] / "examples/homes.csv"

expect.set_options(timeout=20_000)

_LAYOUT_FAULTS = """() => {
  for (const folded of document.querySelectorAll("details")) folded.open = true;
  const faults = [], box = (each) => each.getBoundingClientRect();
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  for (const chart of document.querySelectorAll("figure")) {
    const labels = [...chart.querySelectorAll("text, figcaption, p, li, tbody th, td")];
    for (const label of labels) {
      const own = box(label), frame = box(label.closest("svg") ?? chart);
      const isInside = own.left >= frame.left - 1 && own.right <= frame.right + 1
        && own.top >= frame.top - 1 && own.bottom <= frame.bottom + 1;
      const size = parseFloat(getComputedStyle(label).fontSize) * (label.getCTM?.().a ?? 1);
      const isCut = label.tagName != "text" && label.scrollWidth > label.clientWidth + 1;
      if (!isInside || isCut || size < 12) faults.push(label.textContent);
    }
    const ticks = [...chart.querySelectorAll("text")];
    for (const a of ticks) for (const b of ticks) {
      const p = box(a), q = box(b);
      const isLevel = p.top < q.bottom - 3 && q.top < p.bottom - 3;
      if (a != b && isLevel && p.left < q.right && q.left < p.right)
        faults.push(`${a.textContent} covers ${b.textContent}`);
    }
    const marks = chart.querySelector("svg");
    if (marks && !marks.getAttribute("aria-label")) faults.push("a chart has no description");
  }
  for (const control of document.querySelectorAll("input:not([type=hidden]), select, textarea"))
    if (!control.labels.length && !control.ariaLabel) faults.push(`${control.name} has no label`);
  return faults;
}"""


class Analyst:
    def __init__(self, page, url, by_keyboard):
        self.page, self.url, self._by_keyboard = page, url, by_keyboard

    def open(self, path="/"):
        return self.page.goto(self.url + path)

    def control(self, label):
        return self.page.get_by_label(label, exact=True)

    def press(self, name):
        """A link, a button or a folded section."""
        page = self.page
        found = page.get_by_role("button", name=name, exact=True)
        found = found.or_(page.get_by_role("link", name=name, exact=True))
        found = found.or_(page.locator("summary", has_text=name)).first
        if self._by_keyboard:
            self._reach(found)
            page.keyboard.press("Enter")
        else:
            found.click()

    def type(self, label, text):
        if self._by_keyboard:
            self._reach(self.control(label))
            self.page.keyboard.press("Control+A")
            self.page.keyboard.type(text)
        else:
            self.control(label).fill(text)

    def choose(self, label, words):
        if self._by_keyboard:
            self._reach(self.control(label))
            self.page.keyboard.type(words)
        else:
            self.control(label).select_option(label=words)

    def upload(self, content, name="table.csv"):
        if not isinstance(content, Path):
            body = content if isinstance(content, bytes) else content.encode()
            content = {"name": name, "mimeType": "application/octet-stream", "buffer": body}
        self.page.wait_for_load_state()
        field = self.page.locator("input[type=file]")
        if self._by_keyboard:
            self._reach(field)
        field.set_input_files(content)  # The dialog that Space would open is not ours.

    def start(self, content, name="table.csv"):
        self.open()
        self.upload(content, name)
        self.sees("How dates, numbers and gaps are written")

    def fit(self, button="Fit the model"):
        """The id of the model whose report follows."""
        before = self.page.url
        self.press(button)
        self.page.wait_for_url(lambda url: url != before and url.endswith("/report"))
        return re.search(r"m_\w+", self.page.url)[0]

    def sees(self, text):
        expect(self.page.locator("main")).to_contain_text(text)
        self.page.wait_for_load_state()
        expect(self.page.locator(".htmx-request:not(#progress), .htmx-settling")).to_have_count(0)

    def finds_it_tidy(self):
        assert self.page.evaluate(_LAYOUT_FAULTS) == []

    def _reach(self, element):
        expect(element).to_be_visible()
        self.page.wait_for_load_state()
        for _ in range(80):
            if element.evaluate("each => each == document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab never reaches {element}")
