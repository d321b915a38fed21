// The audit page's style. It holds nothing from a report, and the page allows no other.

export const STYLE = `
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --ink: #1b2230; --soft: #5d6778; --line: #e0e4ea;
  --red: #b4232c; --amber: #8f5600; --blue: #1f5fbf; --violet: #6d3fc0; --pink: #a8247c; --green: #17703f; }
@media (prefers-color-scheme: dark) {
  :root { --page: #11151c; --card: #1a202a; --ink: #e5e9f0; --soft: #9aa5b5; --line: #2d3644;
    --red: #ff8b8b; --amber: #f0b653; --blue: #82b4ff; --violet: #bda0ff; --pink: #f590d2; --green: #67d195; }
}
* { box-sizing: border-box; }
[hidden] { display: none !important; }
body { margin: 0; background: var(--page); color: var(--ink); font: 14px/1.5 system-ui, sans-serif; }
main { max-width: 1240px; margin: auto; padding: 32px 24px 64px; }
header { display: flex; flex-wrap: wrap; align-items: center; gap: 0 12px; }
header p { width: 100%; margin: 2px 0 20px; color: var(--soft); }
h1 { margin: 0; font-size: 26px; letter-spacing: -0.02em; }
h2 { margin: 28px 0 10px; font-size: 16px; }
small { color: var(--soft); font-size: 12px; font-weight: 400; }
html { scroll-padding-top: 120px; }
a, input, select { font: inherit; color: inherit; }
a { text-decoration: none; }
a:hover:not([data-outcome]) { text-decoration: underline; }
summary { cursor: pointer; }
.refused { --tone: var(--red); } .warned { --tone: var(--amber); } .audited { --tone: var(--blue); }
.unmutated { --tone: var(--violet); } .error, #gaps { --tone: var(--pink); } .clean { --tone: var(--green); }
.excused, .zero, #exceptions { --tone: var(--soft); }
.badge { display: inline-block; padding: 1px 9px; border-radius: 99px; font-size: 12px; font-weight: 600; white-space: nowrap;
  color: var(--tone); background: color-mix(in srgb, var(--tone) 12%, transparent); }
.badge.zero { background: none; font-weight: 400; }
#totals a, .card, aside, article, #filters > :not(output) { background: var(--card); border: 1px solid var(--line); border-radius: 8px; }
#totals { display: grid; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); gap: 12px; }
#totals a { display: flex; flex-direction: column; padding: 12px 14px; font-weight: 600; }
#totals i { font-style: normal; }
#totals a:hover, #totals a[aria-current] { border-color: var(--tone); }
#totals b { font-size: 28px; line-height: 1.2; color: var(--tone); }
aside { margin-top: 16px; padding: 12px 16px; border-left: 4px solid var(--tone); overflow-wrap: anywhere; }
aside h2 { margin: 0 0 4px; font-size: 14px; color: var(--tone); }
aside ul { margin: 0; padding: 0; list-style: none; }
aside b { margin-right: 6px; }
.card { overflow: auto; }
#sums { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 380px), 1fr)); gap: 0 12px; }
#sums .card { max-height: 345px; }
#sums th { position: static; white-space: normal; overflow-wrap: anywhere; font-weight: 600; }
#sums td { text-align: right; }
#sums tr:first-child { border-top: 0; }
#crossing > summary { margin: 28px 0 10px; }
#crossing h2 { display: inline; }
#list { scroll-margin-top: -110px; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: 9px 14px; text-align: left; }
thead th { color: var(--soft); font-size: 12px; }
tbody tr { border-top: 1px solid var(--line); }
th:first-child { position: sticky; left: 0; background: var(--card); white-space: nowrap; }
th small { display: block; }
#filters { position: sticky; top: 0; z-index: 1; display: flex; flex-wrap: wrap; align-items: center; gap: 8px; padding: 8px 0; background: var(--page); }
#filters > * { max-width: 100%; padding: 6px 10px; }
#filters select { max-width: 170px; }
#filters input { flex: 1 1 220px; }
output { color: var(--soft); }
article { margin-top: 10px; content-visibility: auto; contain-intrinsic-size: auto 90px; overflow-wrap: anywhere; }
h3 { display: flex; align-items: baseline; gap: 6px; margin: 0; padding: 10px 16px; font-size: 14px; }
h3 span { color: var(--soft); font-weight: 400; white-space: nowrap; }
h3 small { margin-left: auto; }
article details { border-top: 1px solid var(--line); }
article summary { display: grid; grid-template-columns: 8px 100px 220px 1fr auto; align-items: baseline; justify-items: start; gap: 10px; padding: 8px 16px; }
article summary::before { content: "›"; color: var(--soft); }
article [open] summary::before { rotate: 90deg; }
article summary:hover { background: color-mix(in srgb, var(--ink) 4%, transparent); }
dl { display: grid; grid-template-columns: 100px 1fr; gap: 6px 10px; margin: 0; padding: 4px 16px 14px 34px; }
dt { color: var(--soft); }
dd { margin: 0; max-height: 12em; overflow-y: auto; }
code { display: inline-block; padding: 0 6px; border-radius: 4px; background: var(--page); font: 12px/1.8 ui-monospace, monospace; }
@media (max-width: 720px) { article summary { display: flex; flex-wrap: wrap; } #filters { position: static; } }
`;
