"""Random sentences of callers on many subjects, as text for the language model.

In a template, (a|b) is a choice and <name> another template. The bigram treats all numerals as one class, so "five"
stands for any of them.
"""

import random
import re

TEMPLATES = {
    "sentence": "(<reply>|<reply>|<opening> <reply>|<answer>|<answer>|<answer>|<opening> <answer>|<answer> <closing>"
    "|<opening> <answer> <closing>|<answer> <correction> <number>)",
    "answer": "(<named>|<named>|<introduction> <value>|<value>|<request>|<address>)",
    "opening": "(uh|um|er|ah|hmm|uh|um|oh|okay|okay so|yes|yeah|sure|alright|well|so|right|hello|hi|no|sorry|let me see"
    "|let me check|hold on)",
    "closing": "(please|please|thanks|thank you|okay|yes|yeah|i think|that's it|is that okay|did you get that|bye"
    "|pound|hash|star|over|enter|done|if possible|exactly|or so|sir|ma'am)",
    "correction": "(no|sorry|no sorry|i mean|no wait|correction|sorry i meant|actually|scratch that|not|or|or maybe)",
    "introduction": "(it's|it's|it is|that's|that is|that would be|it was|it should be|i said|i think it's"
    "|it's gonna be|about|around|make it|make that|just|only|i have|it comes to|it says|how about|let's say)",
    "named": "((my|my|the|the|our|your|her|his|) (<code_name> (is|is|is|was|would be|) <digits>|<sum_name> "
    "(is|is|was|will be|comes to|of) <amount>))",
    "code_name": "(number|pin|code|id|zip|zip code|postcode|extension|(phone|mobile|cell|account|card|order|reference"
    "|policy|member|customer|ticket|booking|confirmation|tracking|serial|flight|room|invoice|social security) number"
    "|(security|area|verification|access) code|last four digits|date of birth)",
    "sum_name": "(amount|total|balance|price|payment|bill|cost|fee|rent|limit|deposit|refund)",
    "request": "((i'd like to|i want to|i need to|can i|please|) (pay|send|transfer|withdraw|deposit|add) <amount>"
    "|(i'd like|i want|i need|can i have|can i get|give me|i'll take) <number> (tickets|seats|nights|people"
    "|of them|more|boxes|items|large|small)|(can we do|i'm free|i can come|let's meet|book it|it leaves"
    "|i'm leaving) <when>"
    "|(option|number|press|line|route|gate|room|page|size|channel) <number>|i'm <number> years old)",
    "address": "(my address is|the address is|i live at|it's|) <digits> (north|south|east|west|) (park|high|oak|church"
    "|king|queen|market|hill|lake|station|maple|first|second|third|fifth) (street|street|avenue|road|drive|lane)",
    "value": "(<digits>|<digits>|<number>|<amount>|<when>|<number> (percent|minutes|hours|days|weeks|months|miles))",
    "digits": "five (five five|five five five|five dash five|five slash five|five uh five|five um five|five oh five)",
    "number": "(five|five five)",
    "amount": "<number> (dollars|dollars|dollars|dollars and five cents|bucks|pounds|pounds five|euros|rupees|cents|)",
    "when": "((today|tomorrow|on monday|on tuesday|on wednesday|on thursday|on friday|on saturday|on sunday||) "
    "(at|at|around|by|before|after|) <number> (a m|p m|p m|o'clock|in the morning|in the afternoon"
    "|in the evening|tonight)|(on|) (january|february|march|april|may|june|july|august|september|october"
    "|november|december) <number>)",
    "reply": "(yes|no|yeah|yep|nope|correct|that's right|that's wrong|okay|sure|not really|thank you|thanks|sorry|hello"
    "|hi|bye|goodbye|okay bye|good morning|operator|agent|representative|help|go back|repeat that|can you repeat that"
    "|say that again|pardon|what|hold on|just a moment|wait|stop|cancel|continue|next|start over|main menu"
    "|i don't know|i'm not sure|i don't have it|i forgot|can you hear me|i want to speak to someone|never mind|uh|um)",
}
_REFERENCE = re.compile(r"<(\w+)>")
_INNERMOST_CHOICE = re.compile(r"\(([^()]*)\)")


def generate_sentence(rng: random.Random) -> str:
    """Expand the template `sentence` at random."""
    text = "<sentence>"
    while "<" in text:
        text = _REFERENCE.sub(lambda match: TEMPLATES[match[1]], text)
        while "(" in text:
            text = _INNERMOST_CHOICE.sub(lambda match: rng.choice(match[1].split("|")), text)
    return " ".join(text.split())
