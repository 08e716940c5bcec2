//! Runs at several rates, as a table and as raw samples.

use std::fmt::{self, Display, Formatter};
use std::io::{self, Write};

use crate::{Latency, Report, Sample};

/// Time to final against load.
pub struct Curve<'a>(pub &'a [Report]);

impl Curve<'_> {
    /// Writes a header, and a row of CSV for each timed request.
    pub fn write_samples(&self, mut out: impl Write) -> io::Result<()> {
        writeln!(out, "rate,due_ms,answer_ms,final_ms")?;
        for Report { options, timing, .. } in self.0 {
            for Sample { due, to_answer, to_final } in &timing.samples {
                let [due, to_answer, to_final] = [due, to_answer, to_final].map(|time| 1000.0 * time.as_secs_f64());
                writeln!(out, "{},{due:.3},{to_answer:.3},{to_final:.3}", options.rate.unwrap_or_default())?;
            }
        }
        out.flush()
    }
}

impl Display for Curve<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        if let Some(network) = self.0.first().and_then(|report| report.network.as_ref()) {
            writeln!(out, "Network: {network}")?;
        }
        write!(out, "    rate  offered    final  median ms   90% ms   99% ms  most ms  refusals  view changes")?;
        for Report { options, offered_tps, tps, timing, refusals, view_changes, .. } in self.0 {
            write!(out, "\n{:>8}{offered_tps:>9.0}{tps:>9.0}", options.rate.unwrap_or_default())?;
            if let Some(Latency { p50_ms, p90_ms, p99_ms, max_ms }) = timing.latency {
                write!(out, "{p50_ms:>11.0}{p90_ms:>9.0}{p99_ms:>9.0}{max_ms:>9.0}")?;
            }
            write!(out, "{refusals:>10}{:>14}", view_changes.map_or("-".into(), |count| count.to_string()))?;
        }
        Ok(())
    }
}
