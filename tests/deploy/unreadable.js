// The page's texts that are off screen, cut short, on top of another or too faint, as sentences.
(() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (...colours) => {
    for (canvas.fillStyle of colours) canvas.fillRect(0, 0, 1, 1);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => (byte / 255) ** 2.2);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const lineage = (element) => (element ? [...lineage(element.parentElement), element] : []);
  const overlap = (a, b) => a.left + 1 < b.right && b.left + 1 < a.right && a.top + 4 < b.bottom && b.top + 4 < a.bottom;

  const faults = [], boxes = [];
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let text; (text = texts.nextNode()); ) {
    const range = new Range();
    range.selectNode(text);
    const [box, parent] = [range.getBoundingClientRect(), text.parentElement];
    if (!text.data.trim() || !box.width || parent.closest("select")) continue;
    const fault = (what) => faults.push(`"${text.data}" is ${what}`);

    const frame = (parent.closest("svg, section") ?? document.body).getBoundingClientRect();
    if (box.left < frame.left - 1 || box.right > Math.min(frame.right, innerWidth) + 1) fault("out of its frame");

    const lines = [...range.getClientRects()];
    if (lines.length > 1 && /^[\d,.%]+$/.test(text.data)) fault("a number on two lines");
    if (lines.some((line) => boxes.some((other) => overlap(line, other)))) fault("on another text");
    boxes.push(...lines);

    const styles = lineage(parent).map((element) => getComputedStyle(element));
    const ink = luminance(styles.at(-1)[parent instanceof SVGElement ? "fill" : "color"]);
    const paper = luminance(...styles.map((style) => style.backgroundColor));
    if (Math.max(ink / paper, paper / ink) < 4.5 || styles.some((style) => style.opacity < 1)) fault("faint");
  }
  return faults;
})()
