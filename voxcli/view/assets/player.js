// Steps through the frames. `show` unpacks and draws one.

const FRAME_MILLISECONDS = 125;
const ODDITIES = { few: "few voxels", many: "many voxels" };

class Player {
  constructor(frames, show) {
    Object.assign(this, { frames, show, wanted: 0, shown: -1, playing: false });
    const most = Math.max(1, ...frames.map(({ voxels }) => voxels));
    this.bars = frames.map(({ name, voxels, odd }, number) => {
      const bar = element("div", odd && "odd");
      bar.title = `${name}: ${voxels === null ? odd : `${voxels.toLocaleString("en")} voxels`}`;
      bar.style.setProperty("--share", `${(100 * voxels) / most}%`);
      bar.onclick = () => this.go(number);
      return bar;
    });
    byId("strip").append(...this.bars);
    byId("strip").style.setProperty("--gap", frames.length > 80 ? "0px" : "1px");
    byId("frame").max = frames.length - 1;
    byId("frame").oninput = () => this.go(byId("frame").valueAsNumber);
    byId("play").onclick = () => this.toggle();
    byId("previous").onclick = () => this.go(this.wanted - 1);
    byId("next").onclick = () => this.go(this.wanted + 1);
    byId("next-odd").onclick = () => this.nextOdd();
    byId("next-odd").hidden = !frames.some(({ odd }) => odd);
    byId("player").hidden = false;
  }

  // Stepping by hand pauses.
  go(number) {
    if (this.playing) this.toggle();
    return this.seek(Math.min(Math.max(number, 0), this.frames.length - 1));
  }

  nextOdd() {
    const odd = [...this.frames.keys()].filter((number) => this.frames[number].odd);
    if (odd.length) this.go(odd.find((number) => number > this.wanted) ?? odd[0]);
  }

  // A slider may ask faster than frames unpack; then those in between are skipped.
  async seek(number) {
    byId("frame").value = this.wanted = number;
    if (this.busy) return;
    this.busy = true;
    while (this.shown !== this.wanted) {
      const next = this.wanted;
      await this.show(this.frames[next]);
      this.caption((this.shown = next));
    }
    this.busy = false;
  }

  caption(number) {
    const { name, odd, summary } = this.frames[number];
    byId("frame-name").textContent = byId("frame-name").title = byId("frame").ariaValueText = name;
    byId("frame-odd").textContent = ODDITIES[odd] ?? odd;
    byId("frame-summary").textContent = summary ?? "";
    byId("frame-number").value = `${number + 1} of ${this.frames.length}`;
    this.bars.forEach((bar, other) => bar.classList.toggle("shown", other === number));
  }

  async toggle() {
    const run = (this.playing = !this.playing && Symbol());
    byId("play").textContent = run ? "Pause" : "Play";
    while (run && this.playing === run) {
      const pause = new Promise((done) => setTimeout(done, FRAME_MILLISECONDS));
      await this.seek((this.wanted + 1) % this.frames.length);
      // A slow machine plays slowly, and skips nothing.
      await Promise.all([pause, new Promise(requestAnimationFrame)]);
    }
  }
}
