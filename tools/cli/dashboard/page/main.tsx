// The dashboard's page, which is also the report. It draws what the server says, and judges nothing.

import { createRoot } from "react-dom/client";
import { JobPage } from "./job";
import { JobsPage } from "./jobs";
import { linkTo, usePlace } from "./place";
import { report } from "./source";

function Page() {
  const place = usePlace();
  const job = report ? report.job.row.id : place.job;
  return (
    <>
      <header>
        <strong>Muster</strong>
        {report ? (
          <span className="faint">
            A report, made {new Date(report.made_at * 1000).toLocaleString("sv")}
          </span>
        ) : (
          <a href={linkTo({})}>Jobs</a>
        )}
      </header>
      <main>
        {job ? <JobPage key={job} job={job} place={place} /> : <JobsPage place={place} />}
      </main>
    </>
  );
}

// Another job, view or task starts at the top, as another page would.
addEventListener("hashchange", ({ oldURL, newURL }) => {
  const [before, after] = [oldURL, newURL].map((url) => new URLSearchParams(url.split("#")[1]));
  if (["job", "view", "task"].some((name) => before.get(name) !== after.get(name))) scrollTo(0, 0);
});

// As on many sites, "/" goes to the search field.
addEventListener("keydown", (event) => {
  const search = document.querySelector<HTMLInputElement>("input[type=search]");
  if (event.key !== "/" || !search || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  search.focus();
});

const root = document.getElementById("page");
if (root) createRoot(root).render(<Page />);
