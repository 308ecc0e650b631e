// A workload for mujs: objects, closures, strings, regular expressions, sorting and JSON.
// usage: mujs mujs-workload.js ROUNDS SEED. Prints a digest of the results, by which builds are compared.
var rounds = +scriptArgs[0], state = +scriptArgs[1], digest = 0;

function next(below) {
  state = state * 16807 % 2147483647;
  return state % below;
}

function Tree(key) {
  this.key = key;
  this.left = this.right = null;
}
Tree.prototype.add = function (key) {
  var side = key < this.key ? "left" : "right";
  if (this[side]) this[side].add(key);
  else this[side] = new Tree(key);
};
Tree.prototype.visit = function (action) {
  if (this.left) this.left.visit(action);
  action(this.key);
  if (this.right) this.right.visit(action);
};

function walkTree() {
  var tree = new Tree(500);
  for (var i = 0; i < 400; i++) tree.add(next(1000));
  tree.visit(function (key) { digest = (digest * 31 + key) % 1000003; });
}

function countWords() {
  var words = [], counts = {};
  for (var i = 0; i < 200; i++) words.push("w" + next(80).toString(36));
  words.join(" ").replace(/w[0-9a-z]+/g, function (word) { counts[word] = (counts[word] || 0) + 1; return word; });
  var ranked = Object.keys(counts).sort(function (a, b) { return counts[b] - counts[a] || (a < b ? -1 : 1); });
  digest += JSON.parse(JSON.stringify({ ranked: ranked, counts: counts })).ranked.length;
}

function sieve() {
  var isComposite = [];
  for (var i = 2; i < 1500; i++) {
    if (isComposite[i]) continue;
    digest++;
    for (var j = i * i; j < 1500; j += i) isComposite[j] = true;
  }
}

while (rounds-- > 0) walkTree(), countWords(), sieve();
print(digest);
