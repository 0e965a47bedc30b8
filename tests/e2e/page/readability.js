// The body of a function that runs in the page. It finds text with less than WCAG's AA contrast, controls that are too
// small or have no name, and anything that is wider than the window.

const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

/** The relative luminance of CSS colours that are painted over each other. */
function luminance(colours) {
  for (const colour of colours) {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
  }
  const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => linear(byte / 255));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

const backgrounds = (element) => (element ? [...backgrounds(element.parentElement), getComputedStyle(element).backgroundColor] : []);

function contrast(element, colour) {
  const pair = [luminance(backgrounds(element)), luminance([...backgrounds(element), colour])];
  return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
}

const problems = [];
let texts = 0;
let lowest = Infinity;
for (const element of document.body.querySelectorAll("*")) {
  if (!element.checkVisibility({ visibilityProperty: true })) continue;
  const style = getComputedStyle(element);
  const box = element.getBoundingClientRect();
  const complain = (what) => problems.push(`${what}: ${element.outerHTML.slice(0, 100)}`);
  if ([...element.childNodes].some((node) => node instanceof Text && node.data.trim())) {
    const ratio = contrast(element, element instanceof SVGElement ? style.fill : style.color);
    texts += 1;
    lowest = Math.min(lowest, ratio);
    if (ratio < 4.5) complain(`a contrast of ${ratio}`);
  }
  if (element.matches("input")) {
    if (contrast(element, style.borderTopColor) < 3) complain("a faint edge");
    if (contrast(element, getComputedStyle(element, "::placeholder").color) < 4.5) complain("a faint placeholder");
  }
  if (element.matches("button, input, a")) {
    if (Math.min(box.width, box.height) < 24) complain("a small target");
    if (!(element.textContent || element.labels?.length)) complain("no name");
    if (box.left < 0 || box.right > document.documentElement.clientWidth) complain("outside the window");
  }
  if (element.matches("button, dialog") && element.scrollWidth > element.clientWidth) complain("its content overflows");
}
if (document.documentElement.scrollWidth > document.documentElement.clientWidth) problems.push("the page scrolls sideways");
return { problems, texts, lowest };
