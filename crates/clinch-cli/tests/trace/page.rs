//! The HTML page, as a user works it.

use crate::browser::Browser;
use crate::support::{CASES, Check, Run, check, compile};
use crate::{PROGRAMS, app, trace};

fn page(setup: Check, program: &[&str]) -> (Run, Browser) {
    let run = setup.flags(&["--html", "page.html"]).run(program);
    let browser = Browser::open(&run.directory.path().join("page.html"));
    (run, browser)
}

#[track_caller]
fn shows(browser: &mut Browser, selector: &str, text: &str) {
    let shown = browser.text(selector);
    assert!(shown.contains(text), "no {text:?} in {selector}:\n{shown}");
}

/// Where the badge of a site is, if that is in sight.
#[track_caller]
fn badge(browser: &mut Browser, number: u32) -> (f64, f64) {
    let found = browser.evaluate(&format!("drawn.texts.findLast(({{ text }}) => text === '{number}')"));
    let place = (found["x"].as_f64().unwrap(), found["y"].as_f64().unwrap());
    assert!((470.0..1600.0).contains(&place.0), "{place:?}");
    place
}

#[track_caller]
fn is_in_track(browser: &mut Browser, site: u32, track: &str) {
    assert!((badge(browser, site).1 - browser.drawn(track).unwrap().1).abs() < 3.0);
}

#[test]
fn choosing_a_finding_shows_its_sites_the_missing_edge_and_the_source() {
    let freed =
        compile(format!("{CASES}/converted-pixels-freed-after-image-upload.c"), "paged-free", &["-lOpenCL"]);
    let (_run, mut browser) = page(check(), &["sh", "-c", "$0 race; $1", app(), &freed]);
    let browser = &mut browser;
    shows(browser, "#details h2", "error[device-race]");
    shows(browser, ".quoted", "// racing upload");
    shows(browser, ".quoted", "// launch");
    assert!(browser.drawn("missing dependency").is_some());
    is_in_track(browser, 1, "queue 2");
    is_in_track(browser, 2, "queue 1");

    // Dragging moves the sites with the mouse, and the wheel zooms about it.
    let first = badge(browser, 1);
    browser.drag(first, (first.0 + 30.0, first.1));
    assert!((badge(browser, 1).0 - first.0 - 30.0).abs() < 1.0);
    let apart = |browser: &mut Browser| (badge(browser, 2).0 - badge(browser, 1).0).abs();
    let before = apart(browser);
    browser.wheel((1000.0, first.1), 100.0);
    assert!(apart(browser) < before * 0.9);

    let (x, y) = badge(browser, 1);
    browser.drag((x + 17.0, y), (x + 17.0, y));
    shows(browser, "#details", "1 MiB");
    shows(browser, "#details", "Enqueued by clEnqueueWriteBuffer on thread 1");

    browser.click(".entry:nth-child(2)");
    shows(browser, "#details h2", "error[host-freed-in-flight]");
    shows(browser, ".quoted", "free(converted)");
    assert!(browser.drawn("missing wait").is_some() && browser.drawn("free").is_some());
    assert!(badge(browser, 1).0 < badge(browser, 2).0);

    // From afar both sites lie on one pixel, and their numbers do not.
    browser.click("#real");
    browser.key("0");
    let (one, two) = (badge(browser, 1), badge(browser, 2));
    assert!((one.0 - two.0).hypot(one.1 - two.1) >= 18.0, "{one:?} {two:?}");
}

#[test]
fn a_long_run_keeps_what_is_around_the_finding_and_draws_by_the_pixel() {
    let (_run, mut browser) = page(check(), &[app(), "late_race"]);
    let browser = &mut browser;
    shows(browser, "#notes", "shows 100000 of 110002 commands: those around the findings");
    is_in_track(browser, 1, "queue 2");
    is_in_track(browser, 2, "queue 1");
    for axis in ["#steps", "#real"] {
        browser.click(axis);
        browser.key("0");
        // Three rows, of which each pixel is drawn twice at most.
        let rectangles = browser.evaluate("drawn.rectangles").as_u64().unwrap();
        assert!((20..3 * 2 * 1600).contains(&rectangles), "{rectangles}");
        assert_eq!(browser.evaluate("tracks.flatMap((track) => track.gaps).length"), 2);
    }
    assert!(browser.evaluate("document.querySelectorAll('*').length").as_u64().unwrap() < 1000);
}

#[test]
fn markup_in_a_name_is_text() {
    const FILE: &str = "<img src=x onerror=alert(1)>.c";
    const SOURCE: &str = "</script><script>alert(2)</script><!-- /* data */";
    const KERNEL: &str = "</script><b id=\"injected\">'&amp;<!--";
    let renamer = compile(format!("{PROGRAMS}/rename.c"), "rename.so", &["-shared", "-fPIC"]);
    // The file is then looked for in the directory of the run.
    let relative = format!("-fdebug-prefix-map={}=.", std::env::current_dir().unwrap().display());
    let app = compile(format!("{PROGRAMS}/app.c"), "<i>app", &["-O0", &relative, "-lOpenCL"]);
    let setup = trace().file(FILE, SOURCE).env("OPENCL_LAYERS", renamer);
    let (run, mut browser) = page(setup, &[&app, "markup", "<u>"]);
    let browser = &mut browser;
    assert!(crate::list(&run.report["traceEvents"]).iter().any(|event| event["name"] == KERNEL));

    shows(browser, "#command", "<i>app markup <u>");
    shows(browser, "#tables", KERNEL);
    browser.evaluate(
        "[...document.querySelectorAll('td button')].find((row) => row.textContent.includes('<b')).click()",
    );
    shows(browser, "#details h2", KERNEL);
    assert!(browser.drawn(KERNEL).is_some());
    shows(browser, ".frames", FILE);
    browser.evaluate("[...document.querySelectorAll('.frames button')].find((row) => row.textContent.includes('<img')).click()");
    shows(browser, ".quoted", SOURCE);
    assert_eq!(browser.evaluate("document.querySelectorAll('img, i, u, #injected').length"), 0);
}

#[test]
fn a_habit_leads_to_its_lines() {
    let (_run, mut browser) = page(trace(), &[app(), "blocking_frames"]);
    shows(&mut browser, "#tables", "12.0 MiB");
    browser.click(".entry");
    shows(&mut browser, ".quoted", "// blocking upload");
    is_in_track(&mut browser, 1, "queue 1");
}

fn number(browser: &mut Browser, expression: &str) -> f64 {
    browser.evaluate(expression).as_f64().unwrap()
}

#[test]
fn a_habit_leads_to_its_dearest_call_and_tells_warm_up_from_the_rest() {
    let (run, mut browser) = page(trace(), &[app(), "sparse"]);
    let browser = &mut browser;
    run.says("of that is warm-up, in 1 call");
    browser.click(".entry");
    shows(browser, ".stepper", "1 of 11, dearest first");
    shows(browser, ".stepper", "warm-up");
    let shown = "items.end[view.entry.marks[0].at.item] - items.start[view.entry.marks[0].at.item]";
    let first = number(browser, shown);
    browser.click(".stepper .next");
    shows(browser, ".stepper", "2 of 11");
    assert!(number(browser, shown) < first && !browser.text(".stepper").contains("warm-up"));
    badge(browser, 1);

    // Zoomed out, the queue is painted for about the share of the time that it is busy.
    browser.key("Escape");
    browser.evaluate(
        "(globalThis.row = usedTracks.at(-1).rows[0], show(items.start[row[1]], items.end[row.at(-1)]))",
    );
    let busy = number(
        browser,
        "row.slice(1).reduce((sum, item) => sum + items.end[item] - items.start[item], 0) / (view.to - view.from)",
    );
    let pixels = "byId('timeline').getContext('2d').getImageData(GUTTER, boxOf({ item: row[1] }).top + 2, view.width, 1).data";
    let painted = number(
        browser,
        &format!(
            "{pixels}.filter((_, index) => index % 4 === 3).reduce((a, b) => a + b, 0) / 255 / view.width"
        ),
    );
    assert!((painted - busy).abs() < 0.1, "{painted} for {busy}");
}

#[test]
fn commands_are_found_by_name_and_say_what_they_queued_behind() {
    let (_run, mut browser) = page(trace(), &[app(), "backlog"]);
    let browser = &mut browser;
    browser.key("/");
    browser.evaluate("document.activeElement.value = 'ADD'");
    browser.key("Enter");
    shows(browser, "#found", "1 of 2");
    assert!(!browser.text("#details").contains("in its queue behind"));
    browser.key("Enter");
    shows(browser, "#details", "in its queue behind add on queue 1");
    shows(browser, "#details", "after it was enqueued");
}

#[test]
fn a_finding_can_be_followed_by_keyboard_and_its_label_stays_on_its_arrow() {
    let (_run, mut browser) = page(check(), &[app(), "race"]);
    let browser = &mut browser;
    let span = number(browser, "view.to - view.from");
    browser.click(".card > button");
    assert!(number(browser, "view.to - view.from") <= span);
    badge(browser, 1);

    browser.key("f");
    for pan in ["0", "0.3", "-0.6"] {
        browser.evaluate(&format!("pan({pan})"));
        let ends = browser.evaluate(
            "view.entry.marks.map(({ at }) => boxOf(at)).map((box, index) => (index ? box.left : box.right))",
        );
        let (origin, label) = (
            number(browser, "byId('timeline').getBoundingClientRect().left"),
            browser.drawn("missing dependency"),
        );
        let [from, to] = [0, 1].map(|end| origin + ends[end].as_f64().unwrap());
        // Half of the label's width away, it still touches.
        assert!(
            label.is_none_or(|(x, _)| (from.min(to) - 80.0..from.max(to) + 80.0).contains(&x)),
            "{label:?}, {from}, {to}"
        );
        assert!(label.is_some() || pan != "0");
    }

    browser.key("ArrowDown");
    shows(browser, "#details", "Enqueued by clEnqueueWriteBuffer");
    browser.key("ArrowUp");
    shows(browser, "#details h2", "add");
}

#[test]
fn a_call_from_a_library_shows_the_librarys_function_and_the_users_line() {
    let library = compile(
        format!("{CASES}/converted-pixels-freed-after-image-upload.c"),
        "site-packages/libconvert.so",
        &["-g0", "-shared", "-fPIC", "-Dmain=convert", "-lOpenCL"],
    );
    let source = crate::support::built("converter.c");
    std::fs::write(&source, "int main(void) { return convert(); }").unwrap();
    let (_run, mut browser) = page(check(), &[&compile(source, "converter", &[&library])]);
    shows(&mut browser, ".frames", "convert at libconvert.so");
    shows(&mut browser, ".quoted", "return convert()");
    shows(&mut browser, ".entry", "convert");
}

#[test]
fn a_page_says_when_nothing_was_checked_or_the_program_hung() {
    let (_run, mut browser) = page(check().flags(&["--allow-no-opencl"]), &["true"]);
    shows(&mut browser, "#entries", "Nothing was checked");
    let (_run, mut browser) = page(trace().flags(&["--timeout", "8"]), &[app(), "hang"]);
    shows(&mut browser, "#tables", "blocked in clWaitForEvents until the program ended");
    assert!(!browser.text("#tables").contains("gave no times"));
}

#[test]
fn times_keep_their_units_in_a_narrow_window() {
    let (_run, mut browser) = page(trace(), &[app(), "blocking_frames"]);
    for width in [1050, 800] {
        browser.resize(width);
        let rightmost = "Math.max(...[...document.querySelectorAll('td')].map((cell) => cell.getBoundingClientRect().right))";
        assert!(
            number(&mut browser, rightmost)
                <= number(&mut browser, "document.querySelector('aside').getBoundingClientRect().right")
        );
    }
}
