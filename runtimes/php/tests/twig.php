<?php
// Compiles and renders templates with Debian's Twig.
require '/usr/share/php/Twig/autoload.php';
$source = str_repeat('{% for u in users %}<li class="{{ loop.index is odd ? "a" : "b" }}">{{ u.name|title|e }} {% if u.age > 30 %}{{ u.age|number_format }}{% else %}{{ u.tags|join(", ")|upper }}{% endif %}</li>{% endfor %}', 20);
$users = array_map(fn($i) => ['name' => "user $i <x>", 'age' => $i, 'tags' => ['a', 'b']], range(1, 60));
for ($turn = 0; $turn < ($argv[1] ?? 150); $turn++) {
    $twig = new Twig\Environment(new Twig\Loader\ArrayLoader(['t' => $source . $turn]));
    $twig->render('t', ['users' => $users]);
}
