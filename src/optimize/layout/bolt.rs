//! BOLT, which rewrites each binary as soon as it is linked.

use std::path::Path;
use std::process::Command;

use crate::base::{Error, InFile, Result};
use crate::binary::Image;
use crate::convert::Product;
use crate::optimize::compilers::{NEWEST_LLVM, major_version};
use crate::optimize::folder::Folder;
use crate::optimize::problems::OptimizeProblem;
use crate::optimize::process::{Limits, Runner, on_path};
use crate::optimize::profiles::Converter;
use crate::optimize::recipe::{Bolt, Covered};
use crate::optimize::snapshot::Snapshot;
use crate::post_link::bolt::Dialect;

const OLDEST: u32 = 16;

/// Without the last of these, BOLT pads even the smallest program to 4 MB.
const OPTIONS: [&str; 7] = [
    "-reorder-blocks=ext-tsp",
    "-reorder-functions=hfsort",
    "-split-functions",
    "-split-all-cold",
    "-split-eh",
    "-update-debug-sections",
    "-no-huge-pages",
];

pub(in crate::optimize) struct InstalledBolt {
    pub tools: Bolt,
    version: u32,
}

impl InstalledBolt {
    /// The newest that is installed.
    pub fn find(runner: &Runner) -> Result<Self> {
        let suffixes = (OLDEST..=NEWEST_LLVM).map(|version| format!("-{version}")).chain([String::new()]);
        let installed =
            suffixes.filter(|suffix| on_path(&format!("llvm-bolt{suffix}")).is_some()).filter_map(|suffix| {
                let about = runner.ask(Command::new(format!("llvm-bolt{suffix}")).arg("-version")).ok()?;
                Some((major_version(about.split_once("LLVM version ")?.1)?, suffix))
            });
        let unavailable = |why| Error::caused_by(OptimizeProblem::LayoutUnavailable { why });
        let (version, suffix) = installed.max().ok_or_else(|| unavailable("llvm-bolt is not installed"))?;
        let of_its_version = |name: &str| {
            let found =
                [format!("{name}-{version}"), format!("{name}{suffix}")].into_iter().find(|it| on_path(it).is_some());
            found.ok_or_else(|| unavailable("BOLT takes llvm-strip and llvm-objcopy of its own version"))
        };
        let (objcopy, strip) = (of_its_version("llvm-objcopy")?, of_its_version("llvm-strip")?);
        let options = OPTIONS.map(str::to_owned).into();
        Ok(Self { tools: Bolt { program: format!("llvm-bolt{suffix}"), objcopy, strip, options }, version })
    }

    /// Writes a profile into `kept` for each binary that was sampled. It is in BOLT's own form, which goes by names and
    /// so outlasts a change of addresses.
    pub fn write_profiles(
        &self,
        build: &Snapshot,
        covered: &[Covered],
        counters: &Path,
        kept: &Path,
        converter: &Converter,
    ) -> Result<()> {
        let linked = build.linked();
        let product = Product::Bolt(Dialect::of_version(self.version));
        let report = converter.convert_each(&[counters.to_owned()], linked.clone(), product)?;
        for (binary, covered) in build.binaries.iter().zip(covered) {
            let Some(written) = report.written.iter().find(|written| written.binary == binary.linked) else { continue };
            if written.output.metadata().in_file(&written.output)?.len() == 0 {
                continue;
            }
            let mut aggregate = Command::new(&self.tools.program);
            aggregate.arg(&binary.linked).args(["-aggregate-only", "-pa", "-p"]).arg(&written.output);
            aggregate.arg("-o").arg(kept.join(format!("{}{}", covered.name, Folder::BOLT_SUFFIX)));
            let aggregated = converter.runner.run(&mut aggregate, Limits::TOOL);
            aggregated.map_err(|failure| Error::caused_by(OptimizeProblem::BoltFailed(failure)))?;
        }
        Ok(())
    }
}

/// A workload cannot show that a rewritten binary is right for other input, so what BOLT is known to break is refused.
pub(in crate::optimize) fn refuse_hazards(build: &Snapshot) -> Result<()> {
    for binary in &build.binaries {
        if let Some(hazard) = Image::open(&binary.linked)?.rewriting_hazard()? {
            return Err(Error::caused_by(OptimizeProblem::UnsafeForBolt {
                binary: binary.finished.built.clone(),
                hazard,
            }));
        }
    }
    Ok(())
}
