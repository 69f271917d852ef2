"""Tables for a paper: what they say, and that they compile with no package and fit the page."""

import re
import shutil
import subprocess

import pytest

import symjac as sj
from symjac.tables.quantities import QUANTITIES

FORMULAS = [
    "-x^3*(x<0) + relu(x)",
    "where((x>0)&(x<9), x, clip(x, 0, 9))",
    "x*sigmoid(1.702*x)",
    "elu(x, alpha=3/10)",
    "x + α_b*erf(x) + my_long_name*abs(x)",
    "x + " + " + ".join(f"sin({k}*x)/{k * k + 1}" for k in range(2, 9)),
    "leaky_relu",
]


def test_constant_inputs_go_to_the_caption_and_decimals_meet_at_the_point():
    table = sj.table("x + a*x", ["moment(2)", "lowest"], a=0.5, depth=[1, 10, 100], weights="orthogonal")
    latex = table.to_latex(digits=4, label="tab:linear")
    (caption,) = re.findall(r"\\caption\{(.*)\}\\label\{tab:linear\}", latex)
    assert all(part in caption for part in (r"\varphi(x) =", "$a = 0.5$", "orthogonal weights", r"$\sigma_b^2 = 0$"))
    assert "4 significant digits" in caption and "$L =" not in caption
    assert r"$L$ & \multicolumn{2}{c}{$\mathrm{E}\,\lambda^{2}$}" in latex
    assert "\n1 & 5&.062 & 2&.250 \\\\" in latex  # 1.5⁴ and 1.5²
    assert r"10 & 1&.106${}\times 10^{7}$ & 3325&" in latex


def test_a_bare_tabular_has_every_input_as_a_column(symjac_command):
    out = symjac_command("table", "--activation", "hard_tanh", "--quantities", "c_sigma", "--format", "tabular").out
    assert out == sj.table("hard_tanh", "c_sigma").to_latex(caption=False)
    assert "hard tanh & 1 & 1&.937764616" in out and r"\begin{table}" not in out


def test_a_users_caption_and_label_stay_text():
    table = sj.table("relu", "c_sigma")
    assert r"\caption{100\% \textbackslash{}input\{x\}. " in table.to_latex(caption=r"100% \input{x}")
    with pytest.raises(sj.InputError, match="label"):
        table.to_latex(label=r"}\input{x")
    with pytest.raises(sj.InputError, match="has 10 digits"):
        table.to_latex(digits=11)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_tables_of_every_shape_compile_and_fit_the_page(tmp_path):
    everything = [f"{name}(1)" if quantity.argument else name for name, quantity in QUANTITIES.items()]
    tables = [
        sj.table(FORMULAS, "second_moment", α_b=0.5, my_long_name="sqrt(2)"),
        sj.table("relu", everything, bias_var=[0, 1e-30], weight_var="critical"),
        sj.table("linear", ["mean", "variance"], depth=range(1, 100), weight_var="1/3"),
        sj.table("relu", "gains", q=[1, 2], digits=130),
    ]
    body = "".join(table.to_latex() for table in tables) + sj.table("relu", "gains").to_latex(caption=False)
    body += tables[-1].to_latex(caption="ß æ Œ ø Ł ı í ő ș ç ạ ę ð Þ đ “a”")
    (tmp_path / "tables.tex").write_text(
        f"\\documentclass{{article}}\\begin{{document}}\n{body}\\end{{document}}", "ascii"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "tables"], cwd=tmp_path, capture_output=True, input=b"")
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0, log
    assert not re.findall("Overfull.*|Float too large.*", log)


def test_a_named_function_is_upright_and_no_two_columns_share_a_symbol():
    latex = sj.table("leaky_relu(x, 0.1) + L*x", "mean", L=[1, 2], depth=[1, 2]).to_latex()
    assert r"\mathrm{leakyReLU}" in latex and "$L$ & depth &" in latex


def test_a_formula_with_decimals_is_not_evaluated_or_rounded():
    latex = sj.table(["x*0.1^4*exp(0.25)", "x - 0.5*tanh(1.5*x)"], "second_moment").to_latex(digits=3)
    assert "e^{0.25}" in latex and "1.284" not in latex and r"$x - 0.5 \tanh(1.5 x)$" in latex


def test_the_two_fixed_variances_have_their_own_headers_and_a_name_keeps_its_accents():
    latex = sj.table("tanh", "fixed_q, critical_q", bias_var=0.05).to_latex(caption="After Marčenko and Erdős")
    assert "$q^*$" in latex and "$q_*$" in latex and r"After Mar\v{c}enko and Erd\H{o}s" in latex


def test_a_caption_keeps_letters_that_are_no_accented_ascii_and_accents_typed_apart():
    latex = sj.table("relu", "c_sigma").to_latex(caption="Gauß, Słowik, “Poincare\N{COMBINING ACUTE ACCENT}”")
    assert r"Gau\ss{}, S\l{}owik, {``}Poincar\'{e}{''}" in latex
