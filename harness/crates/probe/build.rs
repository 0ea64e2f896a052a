//! Compiles the libraries that flagcost preloads into measured processes, so that it can carry them.

use std::env;
use std::error::Error;
use std::path::PathBuf;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src/preload");
    println!("cargo::rerun-if-changed=src/inside/callgrind.rs");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let target = env::var("TARGET")?;
    let supported = target.ends_with("-linux-gnu") && env::var("CARGO_CFG_TARGET_POINTER_WIDTH")? == "64";
    for name in ["stir", "heap", "timer", "witness", "requests", "wraps"] {
        let (file, kind): (_, &[&str]) = match name {
            "wraps" => {
                (format!("{name}.o"), &["--crate-type=lib", "--emit=obj", "-Ccodegen-units=1", "-Cforce-unwind-tables"])
            }
            _ => {
                (format!("lib{name}.so"), &["--crate-type=cdylib", "-Clto", "-Cstrip=symbols", "-Cforce-unwind-tables"])
            }
        };
        let library = out.join(file);
        if !supported {
            // An empty library tells flagcost to do without.
            std::fs::write(library, [])?;
            continue;
        }
        let mut rustc = Command::new(env::var("RUSTC")?);
        rustc.args(["--edition=2024", "-O", "-Cpanic=abort", "--target", &target]).args(kind);
        if let Ok(linker) = env::var("RUSTC_LINKER") {
            rustc.arg(format!("-Clinker={linker}"));
        }
        if !rustc.arg(format!("src/preload/{name}.rs")).arg("-o").arg(library).status()?.success() {
            return Err(format!("cannot compile the {name} library").into());
        }
    }
    Ok(())
}
