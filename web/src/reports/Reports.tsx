/** The evaluations and trainings in the served folder. */

import { link, type Query } from "../address";
import { ago, percent, sentence, whole } from "../format";
import { useLoad, usePulse } from "../loading";
import { get } from "../server";
import { Empty, Missing } from "../ui/controls";
import { useTitle } from "../ui/title";
import { type Evaluation, EvaluationPage } from "./Evaluation";
import { type Training, TrainingPage } from "./Training";

export type Heading = {
  key: string;
  name: string;
  created: number;
  dataset: string;
  score: number | null;
};
type Report = (Evaluation | Training) & { error?: string };

const KINDS = {
  evaluations: ["Evaluations", "No evaluations here", "depute eval"],
  training: ["Training", "No training here", "depute train"],
} as const;

function unfinished(report: Report): string {
  if (report.kind === "training") return report.stage && "not finished";
  const { attempts, unfinished: left } = report;
  return left ? `not finished: ${whole(attempts)} of ${whole(attempts + left)}` : "";
}

export function ReportList({ kind }: { kind: Report["kind"] }) {
  const [title, none, command] = KINDS[kind];
  useTitle(title);
  const { data, problem } = useLoad("reports", () => get<Report[]>("reports"), usePulse(5)[0]);
  const reports = data?.filter((report) => report.kind === kind);
  if (!reports) return <Missing problem={problem} />;
  if (!reports.length) {
    return (
      <Empty icon="folder" title={none}>
        <p>
          Serve a folder that holds what <code>{command}</code> wrote to its <code>--out</code>:{" "}
          <code>depute serve --runs DIR</code>
        </p>
      </Empty>
    );
  }
  return (
    <main class="report scroll">
      <h1>{title}</h1>
      <div class="report-list">
        {reports.map((report) => (
          <a key={report.key} href={link(`${kind}/${report.key}`)}>
            <span>
              <strong>{report.name}</strong>
              <small>
                {report.error
                  ? sentence(report.error)
                  : [report.dataset, unfinished(report), ago(report.created)]
                      .filter(Boolean)
                      .join(" · ")}
              </small>
            </span>
            <span class="meter">
              <i style={{ width: percent(report.score ?? 0) }} />
            </span>
            <strong>{typeof report.score === "number" ? percent(report.score) : "–"}</strong>
          </a>
        ))}
      </div>
    </main>
  );
}

type Props = { reportKey: string; query: Query; change: (query: Query) => void };

export function ReportPage({ reportKey, ...address }: Props) {
  const { data, problem } = useLoad(
    reportKey,
    () => get<Report>(`reports/${reportKey}`),
    usePulse(5)[0],
  );
  useTitle(data?.name);
  if (!data) return <Missing problem={problem} />;
  return (
    <main class="report scroll">
      <h1>{data.name}</h1>
      {data.kind === "training" ? (
        <TrainingPage training={data} />
      ) : (
        <EvaluationPage evaluation={data} {...address} />
      )}
    </main>
  );
}
