"""The questions that int8 is compared with fp32 on. No gold answer is needed, and none is used.

They run from easy to obscure, since rounding changes the answers that a model is unsure of.
"""

_FAMILIES = (
    (
        "What is the capital of {}?",
        "France|Japan|Peru|Kenya|Canada|Norway|Ghana|Nepal|Bolivia|Latvia",
        "Paris|Nairobi|La Paz|Ottawa",
    ),
    (
        "Who wrote {}?",
        "Hamlet|Emma|Dracula|Ulysses|Middlemarch|Beloved|Candide|Ivanhoe|Walden|Persuasion",
        "Jane Austen|James Joyce|Voltaire|Walter Scott",
    ),
    (
        "What do {} mostly eat?",
        "cows|owls|pandas|bees|sharks|koalas|otters|moles|parrots|toads",
        "grass and leaves|fish|small insects|nectar",
    ),
    (
        "What is {} made from?",
        "paper|glass|cheese|bronze|wine|soap|tofu|linen|cement|chalk",
        "plants|sand and rock|milk or fat|two metals",
    ),
    (
        "In which century was the {} invented?",
        "telephone|telescope|bicycle|laser|piano|radio|battery|camera|zip|barometer",
        "the seventeenth|the eighteenth|the nineteenth|the twentieth",
    ),
    (
        "Which language is spoken in {}?",
        "Brazil|Austria|Egypt|Chile|Senegal|Iran|Angola|Quebec|Jordan|Malta",
        "Portuguese|French|Arabic|German",
    ),
    (
        "What is {}?",
        "2 + 2|7 + 5|9 - 3|6 times 2|half of 8|20 - 8|3 times 3|18 / 2|1 + 5|13 - 9",
        "4|6|9|12",
    ),
    (
        "Ana is a nurse in Leeds. Her brother Tom, a pilot, moved to Oslo in 2015. {}?",
        "Who is a nurse|Where does Ana work|What is Tom's job|When did Tom move|Who lives in Norway|"
        "Where does Tom live|Who flies planes|Who stayed in England|Who is Tom's sister|What does Ana do",
        "Ana|Tom|Leeds|a pilot",
    ),
    (
        "Is this review positive or negative: {}?",
        "Loved it|Never again|It was fine|Too slow|Worth the wait|Not bad at all|Cold and dear|A gem|Meh|It broke",
        "positive|negative|neutral|both",
    ),
    (
        "Which part of the body {}?",
        "pumps blood|makes bile|stores urine|senses light|digests food|makes insulin|takes in oxygen|"
        "controls balance|filters blood|stores memories",
        "the heart|the liver|the brain|the kidneys",
    ),
)

QUESTIONS = [
    (question.format(subject), options.split("|"))
    for question, subjects, options in _FAMILIES
    for subject in subjects.split("|")
]
"""Each with four options."""
