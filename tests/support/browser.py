"""Headless Chromium."""

import shutil

import pytest

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
async def page():
    """A page that has failed the test if a script threw, or the content security policy stopped anything."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium, which .ci/install/browser.sh installs")
    from playwright.async_api import async_playwright, expect

    expect.set_options(timeout=30_000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=_QUIET)
        context = await browser.new_context(viewport={"width": 1440, "height": 900})
        faults = []
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        yield await context.new_page()
        await browser.close()
    assert not faults
