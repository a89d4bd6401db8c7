"""What a person does on a page of the dashboard."""

from playwright.sync_api import expect


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def column(page, table, number):
    return page.get_by_role("table", name=table).locator(f"td:nth-child({number})")


def drop(page, target, path):
    box = target.bounding_box()
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    browser = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        event = {"type": step, "x": box["x"] + 40, "y": box["y"] + 40, "data": data}
        browser.send("Input.dispatchDragEvent", event)


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("node => node === document.activeElement"):
            return
    raise AssertionError(f"Tab never reaches {target}")
