"""The SDKs that the tests sample, and how they compile a program without fetching anything."""

import functools
import json
import re
import shutil
import subprocess
from pathlib import Path

from machines import BUILD
from managed import program, versions

SDKS = versions("dotnet")
PROGRAMS = "Churn", "Edges", "Programs", "Tiny", "Tour"
BUILDS = {"release": ("-optimize", "-debug:portable"), "debug": ("-debug:embedded",)}


def major(sdk):
    return int(re.search(r"\d+", sdk)[0])


def dotnet(sdk):
    return program(sdk, "../lib/dotnet/dotnet").resolve()


def compiler(sdk):
    """The command, with the framework's assemblies for references."""
    root = dotnet(sdk).parent
    (csc,) = root.glob("sdk/*/Roslyn/bincore/csc.dll")
    references = root.glob("packs/Microsoft.NETCore.App.Ref/*/ref/*/*.dll")
    return [dotnet(sdk), csc, "-nologo", "-noconfig", *(f"-r:{path}" for path in references)]


def compile_program(sdk, output, sources, *options, framework="Microsoft.NETCore.App"):
    output = Path(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([*compiler(sdk), f"-out:{output}", *options, *sources], check=True)
    configuration = {
        "framework": {"name": framework, "version": f"{major(sdk)}.0.0"},
        "configProperties": {"System.Globalization.Invariant": True},
    }
    output.with_suffix(".runtimeconfig.json").write_text(
        json.dumps({"runtimeOptions": configuration})
    )


def compile_server(sdk, output):
    framework, source = "Microsoft.AspNetCore.App", Path(__file__).with_name("Server.cs")
    references = dotnet(sdk).parent.glob(f"packs/{framework}.Ref/*/ref/*/*.dll")
    options = "-optimize", "-debug:portable", *(f"-r:{path}" for path in references)
    compile_program(sdk, output, [source], *options, framework=framework)


@functools.cache
def run(sdk, build="release"):
    """The command that runs the test program which is named next."""
    folder, sources = BUILD / "tests/dotnet" / sdk / build, Path(__file__).parent
    output, options = folder / "Programs.dll", ("-unsafe", *BUILDS[build])
    files = [sources / f"{name}.cs" for name in PROGRAMS]
    if not output.exists() or any(f.stat().st_mtime > output.stat().st_mtime for f in files):
        (library,) = dotnet(sdk).parent.glob("sdk/*/FSharp/FSharp.Core.dll")
        compile_program(sdk, output, files, *options, f"-r:{library}")
        shutil.copy(library, folder)
    return f"{dotnet(sdk)} {output}"
